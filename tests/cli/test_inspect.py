def test_users_text_is_neither_markup_nor_terminal_codes(cli, tmp_path):
    (tmp_path / "[red]t.csv").write_text("[/bold],[b]y\n1,\x1b[2J\n1,:smile:\n")
    printed = cli("inspect", "[red]t.csv", cwd=tmp_path).out
    for text in ("[red]t: 2 rows", "target [b]y", "\\x1b[2J", ":smile:", "no use: '[/bold]'"):
        assert text in printed
