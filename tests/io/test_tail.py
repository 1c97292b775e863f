from pfsa.io.tail import BUFFER_SIZE, tail_lines


def test_tail_lines_preserves_line_longer_than_buffer(tmp_path):
    line = "x" * 3 * BUFFER_SIZE + " middle " + "y" * 3 * BUFFER_SIZE
    (tmp_path / "long.log").write_text(f"first\n{line}\nlast")
    batches = tail_lines(tmp_path / "long.log", lambda: 1.0)
    assert [x for lines, _ in batches for x in lines] == ["first", line, "last"]
