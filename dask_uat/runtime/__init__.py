"""What every stage stands on: settings, compilation and the choice of scheduler."""
