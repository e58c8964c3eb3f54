"""Textual's widgets and screens, fitted to styled lines, the themes and readline's keys. They know no session."""
