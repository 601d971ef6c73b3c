import unittest

from pages import page_count


class PageCountTest(unittest.TestCase):
    def test_full_pages(self):
        self.assertEqual(page_count(20, 10), 2)

    def test_a_partly_filled_page_counts(self):
        self.assertEqual(page_count(21, 10), 3)
