"""What every layer needs and none owns: errors, argument checks, threads, compiled helpers."""
