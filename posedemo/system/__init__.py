"""The machine and the process: what posedemo needs of Linux, with nothing of poses in it."""
