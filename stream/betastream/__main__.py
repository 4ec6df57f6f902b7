from betastream.cli import main

main()
