import unittest

from greetings import greet
from prices import price


class TextTest(unittest.TestCase):
    def test_greet(self):
        self.assertEqual(greet("world"), "Hello, world!")

    def test_price(self):
        self.assertEqual(price(1250), "$12.50")
