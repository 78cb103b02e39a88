"""`posedemo bench`: is this board's GPU worth using?"""
