"""What a careful reader would notice in a result. Each class here is a feature that adds a finding."""
