from benchmarks.mutants.mutations import KINDS, mutations_of

SOURCE = """/* A comment with ± 1 + 2 in it. */
static uint32_t total;
void add(const uint32_t *values) {
    uint32_t first = values[0], *unused;
    uint64_t sum = first;
    (void)unused;
    if (sum < total) total += sum;
}
""".encode()


def test_each_kind_changes_one_place_in_a_functions_body():
    found = mutations_of(SOURCE)
    lines = {each.applied_to(SOURCE).decode().splitlines()[each.line - 1].strip() for each in found}
    assert {each.kind for each in found} == set(KINDS)
    assert lines == {
        "uint32_t first = values[(0 + 1)], *unused;",
        "uint32_t sum = first;",
        "if (sum <= total) total += sum;",
        "if (sum < total) ;",
        "if (sum < total) total = sum;",
    }
