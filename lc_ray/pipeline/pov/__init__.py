"""`lc-ray pov`: the stages of the point-of-view study that the main job lacks."""
