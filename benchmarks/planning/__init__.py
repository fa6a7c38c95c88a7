"""Value Iteration Networks: success in each domain, and transfer to large maps."""
