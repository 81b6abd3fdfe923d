"""Figures at the size at which a paper prints them. Methods differ in marker and dashes as well as colour."""
