"""Where QR has no derivative, in any array library."""


def check_differentiable(mode: object, rows: int, columns: int) -> None:
    """`rows` and `columns` are R's."""
    if mode == "r":
        raise RuntimeError("The derivative of QR needs Q, which mode 'r' omits. Use mode 'reduced'")
    if rows > columns:
        raise RuntimeError(
            f"A complete Q of {rows} rows for {columns} columns is not unique, so it has no "
            "derivative. Use mode 'reduced'"
        )
