"""The Platform task: its rules, its compiled physics and its picture."""
