from raydehaze.cli.app import main

main()
