"""How the maths is run: packing, recurrent loops, batch splitting and compilation."""
