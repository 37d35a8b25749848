"""The optimiser, the step, the devices, the loop and its logs."""
