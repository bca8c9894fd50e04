"""The LightningCLI behind `vcm fit|validate|test|predict`."""
