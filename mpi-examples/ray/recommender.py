"""A recommender whose readers feed embedding shards through a keyed pipe.

Each reader goes through its own log of ratings. Each shard owns the embeddings of some users, and
fits them against a fixed catalogue. The key takes every rating to the shard that owns its user.
"""

import numpy as np
import ray

import troupe.ray

READERS, SHARDS, USERS, PRODUCTS, WIDTH = 2, 3, 300, 500, 8
BATCHES, BATCH_SIZE, RATE = 100, 256, 0.04


def catalogue_and_tastes():
    random = np.random.default_rng(0)
    return random.normal(size=(PRODUCTS, WIDTH)), random.normal(size=(USERS, WIDTH))


@ray.remote(num_cpus=0)
class Reader:
    def read(self, log, pipe):
        catalogue, tastes = catalogue_and_tastes()
        random = np.random.default_rng(1 + log)
        with pipe:  # Closes it, or on an exception fails it, so that no shard waits for ever.
            for position in range(BATCHES):
                users = random.integers(USERS, size=BATCH_SIZE)
                products = random.integers(PRODUCTS, size=BATCH_SIZE)
                ratings = (tastes[users] * catalogue[products]).sum(axis=1)
                for shard in range(SHARDS):
                    owned = users % SHARDS == shard
                    rows = users[owned], products[owned], ratings[owned]
                    pipe.put({"log": log, "position": position, "rows": rows}, key=shard)


@ray.remote(num_cpus=0)
class Shard:
    def fit(self, shard, pipe):
        catalogue, _ = catalogue_and_tastes()
        embeddings = np.zeros((USERS // SHARDS, WIDTH))
        positions = [0] * READERS
        rating_count = 0
        with pipe:
            for batch in pipe:
                users, products, ratings = batch["rows"]
                assert (users % SHARDS == shard).all()
                assert batch["position"] == positions[batch["log"]]
                positions[batch["log"]] += 1
                errors = ratings - (embeddings[users // SHARDS] * catalogue[products]).sum(axis=1)
                np.add.at(embeddings, users // SHARDS, RATE * errors[:, None] * catalogue[products])
                rating_count += len(ratings)
        return embeddings, rating_count


def main():
    ray.init()
    readers = [Reader.remote() for _ in range(READERS)]
    shards = [Shard.remote() for _ in range(SHARDS)]
    pipe = troupe.ray.pipe(readers, shards, capacity=1 << 18)
    calls = [shard.fit.remote(place, pipe) for place, shard in enumerate(shards)]
    calls += [reader.read.remote(log, pipe) for log, reader in enumerate(readers)]
    tables, counts = zip(*ray.get(calls)[:SHARDS], strict=True)

    assert sum(counts) == READERS * BATCHES * BATCH_SIZE
    embeddings = np.stack(tables, axis=1).reshape(USERS, WIDTH)
    error = np.abs(embeddings - catalogue_and_tastes()[1]).mean()
    assert error < 0.05
    print(f"{sum(counts)} ratings gave embeddings that are {error:.4f} from the users' tastes.")


if __name__ == "__main__":
    main()
