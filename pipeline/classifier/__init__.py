"""The stage that predicts a label from each belief."""
