"""Value Iteration Networks: success, transfer to large maps, reinforcement and speed."""
