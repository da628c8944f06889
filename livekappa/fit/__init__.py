"""The general fitting toolkit."""
