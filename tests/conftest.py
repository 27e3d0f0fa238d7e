from hypothesis import HealthCheck, settings

# Seeded, so that a failure is the same for everyone. `--hypothesis-profile=deep` searches afresh, and longer.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("deep", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")
