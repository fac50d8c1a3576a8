"""Giving each chosen occurrence its tags, from rules, files, columns and trained taggers."""
