"""What an application embeds to allocate its traffic."""
