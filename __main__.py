"""`python -m kgebert`, which is how torchrun and accelerate start the trainer."""

from .cli import main

if __name__ == "__main__":
    main()
