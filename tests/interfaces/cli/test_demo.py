def test_demo_tells_explains_and_proposes_and_leaves_the_real_store_alone(cli, home, tmp_path):
    shown = " ".join(cli("demo").split())
    steps = {}
    for step in shown.split("$ crystal ")[1:]:
        steps.setdefault(step.split()[0], []).append(step)

    assert "Imported 5 conversations" in steps["import"][0]
    recalled, unrelated = steps["recall"]
    assert "their transactions then deadlock" in recalled
    assert "Nothing relevant is known" in unrelated
    assert "has to be a `Decimal`" in steps["why"][0]
    assert "--db=sqlite" in steps["how"][0]
    assert "Never push to main (2 conversations)" in steps["rules"][0]
    assert "Never push to main" in steps["hook"][0]
    assert "pull/58" in steps["handoff"][0]
    assert "present. Checked" in steps["fix"][0] and "gone. Checked" in steps["fix"][1]
    assert "1. psycopg.errors.DuplicatePreparedStatement" in steps["search"][0]
    assert "correct-horse-9" not in shown
    assert not (tmp_path / "data").exists()
    assert not list(home.iterdir())
