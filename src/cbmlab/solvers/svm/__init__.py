"""The linear support vector machines behind LEAK, on each prefix of a table's columns."""
