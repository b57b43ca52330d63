def test_demo_finds_things_and_leaves_the_real_store_alone(cli, home, tmp_path):
    shown = cli("demo")

    assert "Imported 5 conversations" in shown
    assert "1. psycopg.errors.DuplicatePreparedStatement" in shown
    assert "correct-horse-9" not in shown
    assert shown.index("present. Checked") < shown.index("gone. Checked")
    recalled, unrelated = shown.split("$ crystal recall")[1:]
    assert "Keep shipping prices in whole cents" in recalled
    assert "Nothing relevant is known" in unrelated
    assert not (tmp_path / "data").exists()
    assert not list(home.iterdir())
