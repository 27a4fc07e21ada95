"""The track record as the journal alone gives it."""

from gavel.cluster.goals.track_records import replayed_track_record


async def stored_record(goals):
    return await replayed_track_record(goals.journal, "", goals.clock())
