"""The conversation as blocks, and a window onto them that draws only what is in sight.

A widget for each message would take seconds to load a long session, and would delay keys while a reply streams.
"""
