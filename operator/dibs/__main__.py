from dibs.cli.main import app

app(prog_name="dibs")
