"""The control layer between the loop and the interfaces."""
