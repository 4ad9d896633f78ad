"""What all models share: scaling, the weight rule, the training loop and saving."""
