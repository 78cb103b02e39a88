from posedemo.cli import main

main()
