from isobit._program import main

main()
