# The steel paper's study with MobileNet: vcm study steel/mobilenet --data DIR --out DIR
# Adam, the batch, the epochs and the 80:20 split are the paper's. The learning rate is ours.
study: steel
network: mobilenetv1_100
qualities: [5, 10, 20, 30, 40, 50, 60]
batch_size: 30
epochs: 20
learning_rate: 1.0e-4
