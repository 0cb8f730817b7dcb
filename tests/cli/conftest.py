import pytest

from hiergraph.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command, as one line or as words, in an empty folder; give status, output and notes."""
    monkeypatch.chdir(tmp_path)

    def run(command, *words):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, words)])
        return stop.value.code, *capsys.readouterr()

    return run
