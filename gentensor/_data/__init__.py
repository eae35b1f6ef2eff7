"""Views, conversion, creation, and exchange with other libraries. Internal."""
