"""What an arm's weights are: the precision, checkpoints, calibration and quantizing."""
