from cudaenv.cli import main

main()
