from livekappa.cli.main import main

main(prog_name="livekappa")
