"""Splitting in this process: NumPy answers the splitters' questions and applies their plans."""
