"""`posedemo eval`: how accurate a model is, on labelled pictures."""
