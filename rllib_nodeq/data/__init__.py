"""Experience: raw steps, and the replay that turns them into what a loss needs."""
