from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import murmurhash3_32

from rbfflow.data.rare import murmur3


@given(st.lists(st.text()))
def test_the_hash_is_scikit_learns(texts):
    assert murmur3(texts).tolist() == [murmurhash3_32(text, positive=True) for text in texts]
