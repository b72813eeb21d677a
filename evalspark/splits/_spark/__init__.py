"""Splitting on Spark: SQL answers the splitters' questions and applies their plans."""
