def test_demo_finds_things_and_leaves_the_real_store_alone(cli, home, tmp_path):
    shown = cli("demo")

    assert "Imported 5 conversations" in shown
    assert "1. psycopg.errors.DuplicatePreparedStatement" in shown
    assert "correct-horse-9" not in shown
    assert not (tmp_path / "data").exists()
    assert not list(home.iterdir())
