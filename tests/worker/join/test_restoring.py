"""Whatever becomes of a shard's folder between two owners, the next one's counts are exact."""

import asyncio
import os
import random
import shutil
import stat
from types import SimpleNamespace

import pytest

from betastream.definitions.reader import parse_definitions
from betastream.join.disk.run import Damaged
from betastream.join.retention.sweep import Sweep
from betastream.join.shard import Room
from betastream.kafka.admin.topics import Topics
from betastream.model import stored
from betastream.model.routing import concatenate
from betastream.model.wire import FactsRecord
from betastream.worker.cluster.control import Manifest
from betastream.worker.join.folder import Folder, clear_abandoned
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.join.passing import Passing
from betastream.worker.join.restoring import from_folder
from betastream.worker.pacing import Pacing
from tests import generate, reference
from tests.feeding import NOW_MS, blocks_of, recovery_from, snapshots


class Deployment:
    """One shard, whose topics are lists."""

    def __init__(self, seed, data):
        self.scenario, self.rng, self.data = generate.scenario(seed, units=150), random.Random(seed), data
        scenario, self.changelog, self.quick_starts = self.scenario, [], 0
        blocks = blocks_of(scenario.config, scenario.assignments, scenario.outcomes, self.rng)
        self.facts = [
            stored.encode(FactsRecord.of(concatenate(blocks[n::20]))) for n in range(min(20, len(blocks)))
        ]
        self._context = SimpleNamespace(
            topics=Topics("t"), manifest=Manifest(1, 1, 0), producer=self, pacing=Pacing()
        )

    async def send(self, topic, value, key, partition):
        self.changelog.append((key, value))
        return asyncio.sleep(0, SimpleNamespace(offset=len(self.changelog) - 1))

    async def own(self, config=None, data=None, founded=0):
        definitions = parse_definitions(config or self.scenario.config)
        folder = Folder(data or self.data, "t", founded, 0)
        room = Room(3_000, folder.new_file, in_background=True)
        recovery = recovery_from(self.changelog, compacted=self.rng.random() < 0.5)
        restored = await from_folder(recovery, len(self.changelog), definitions, folder, room)
        self.quick_starts += restored is not None
        if restored is None:
            folder.drop_image()
            restored = await recovery.restore(definitions, room)
        return OwnedShard(self._context, 0, restored, folder, Passing(self._context), 0)

    def feed(self, owned, records):
        for offset in range(owned.progress.position, len(self.facts))[:records]:
            owned.take(SimpleNamespace(value=self.facts[offset], offset=offset, timestamp=NOW_MS))

    async def sweep(self, owned, records_meanwhile=0):
        task = owned.begin_sweep(Sweep(owned.progress.shard))
        self.feed(owned, records_meanwhile)
        await owned.save(0)
        await asyncio.wait([task])
        assert owned.end_sweep(0)

    def counts(self, owned):
        shard = owned.progress.shard
        self.feed(owned, len(self.facts))
        shard.advance(self.scenario.as_of_ms)
        shard.room.in_background = False
        return reference.counts_in(snapshots(shard))


def spoil(data, rng):
    if files := sorted(data.glob("*/*")):
        path = rng.choice(files)
        content, place = bytearray(path.read_bytes()), rng.randrange(path.stat().st_size)
        content[place] ^= 1 << rng.randrange(8)
        rng.choice([path.unlink, lambda: os.truncate(path, place), lambda: path.write_bytes(content)])()


@pytest.mark.parametrize("seed", range(20))
def test_owners_that_die_edit_and_sweep_leave_folders_that_never_mislead(seed, tmp_path):
    deployment = Deployment(seed, tmp_path / "a")
    rng, scenario = deployment.rng, deployment.scenario

    async def life(data, is_last):
        config = scenario.config if is_last or rng.random() < 0.7 else generate.scenario(seed + 1).config
        owned = await deployment.own(config, data)
        try:
            for _ in range(rng.randint(1, 6)):
                deployment.feed(owned, rng.randint(0, 2))
                shard = owned.progress.shard
                shard.advance(scenario.as_of_ms - rng.choice([0, 10**6, 10**8, 10**8]))
                for _ in range(rng.choice([0, 1, 20])):
                    shard.work()
                if rng.random() < 0.15 and not shard.is_recounting:
                    await deployment.sweep(owned, rng.randint(0, 3))
                await rng.choice([owned.save, owned.write_image])(0)
            return deployment.counts(owned) if is_last else None
        except Damaged:
            owned.folder.drop_image()
        finally:
            owned.folder.release()

    for _ in range(6):
        data = rng.choice([tmp_path / "a", tmp_path / "a", tmp_path / "b"])
        asyncio.run(life(data, False))
        if rng.random() < 0.2:
            spoil(data, rng)
    assert (asyncio.run(life(data, True)) or asyncio.run(life(data, True))) == scenario.counts()


async def imaged(deployment):
    owned = await deployment.own()
    deployment.feed(owned, 10)
    await owned.write_image(0)
    return owned


@pytest.mark.parametrize(
    ("meanwhile", "is_quick"),
    [("nothing", True), ("saves", True), ("a sweep", False), ("a rebuild", False), ("deletion", False)],
)
def test_a_folder_is_used_if_the_changelog_carries_on_from_it(meanwhile, is_quick, tmp_path):
    deployment = Deployment(1, tmp_path / "a")

    async def story():
        (await imaged(deployment)).folder.release()
        if meanwhile in ("saves", "a sweep"):
            other = await deployment.own(data=tmp_path / "b")
            deployment.feed(other, 5)
            await (other.save(0) if meanwhile == "saves" else deployment.sweep(other))
        if meanwhile == "deletion":
            shutil.rmtree(deployment.data)
        return await deployment.own(founded=int(meanwhile == "a rebuild"))

    owned = asyncio.run(story())
    assert deployment.quick_starts == is_quick
    assert owned.progress.position == (15 if meanwhile in ("saves", "a sweep") else 10)
    assert deployment.counts(owned) == deployment.scenario.counts()


def test_two_owners_share_a_private_folder_which_may_be_deleted_under_them(tmp_path):
    deployment = Deployment(2, tmp_path / "data")
    owners = [asyncio.run(imaged(deployment)) for _ in range(2)]
    made = [deployment.data, *deployment.data.rglob("*")]
    assert sum(path.is_dir() for path in made) == 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o700, 0o600}
    assert all(b"format 2" in path.read_bytes()[:30] for path in made if path.is_file())
    shutil.rmtree(deployment.data)
    assert [deployment.counts(owned) for owned in owners] == [deployment.scenario.counts()] * 2


def test_only_our_own_abandoned_folders_are_cleared(tmp_path):
    deployment = Deployment(2, tmp_path)
    kept, left = (asyncio.run(imaged(deployment)) for _ in range(2))
    left.folder.release()
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "first.run").write_text("not ours")
    clear_abandoned(tmp_path, 0)
    assert len(list(tmp_path.iterdir())) == 3
    clear_abandoned(tmp_path, float("inf"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes", "t.shard-0.0"]
    assert (tmp_path / "notes" / "first.run").exists()
    assert deployment.counts(kept) == deployment.scenario.counts()
