import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Verdict } from '../core/verdict.ts';
import type { Watch } from '../kubernetes/watch.ts';
import { GAUGES, type Gauges } from '../runtime/recorder.ts';

interface Readings {
  readonly gauges: Gauges;
  watches(): readonly Watch[];
  certificateExpiry(): number | undefined;
  valuesNotApplied(): boolean;
}

/** Every label takes its values from a fixed list: kinds and verdicts, never names. */
export class Metrics {
  readonly registry = new Registry();

  readonly #decisions = new Counter({
    name: 'pullguard_decisions_total',
    help: 'Admission decisions.',
    labelNames: ['kind', 'verdict'],
    registers: [this.registry],
  });

  readonly #durations = new Histogram({
    name: 'pullguard_decision_duration_seconds',
    help: 'Time to decide, the fan-out included.',
    labelNames: ['kind'],
    buckets: [0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 5],
    registers: [this.registry],
  });

  constructor(readings: Readings) {
    for (const key of Object.keys(GAUGES) as (keyof Gauges)[]) {
      const [name, help] = GAUGES[key];
      this.#gauge(name, help, (gauge) => gauge.set(readings.gauges[key].size));
    }
    this.#gauge(
      'values_not_applied',
      'Whether the installed values hold a change that this replica does not act on.',
      (gauge) => gauge.set(Number(readings.valuesNotApplied())),
    );
    this.#gauge('certificate_expiry_timestamp_seconds', 'When the serving certificate expires.', (gauge) =>
      gauge.set((readings.certificateExpiry() ?? 0) / 1000),
    );
    this.#gauge(
      'watch_age_seconds',
      'Time since the quietest watch on this resource last heard from the API server.',
      (gauge) => {
        // A resource may no longer be watched.
        gauge.reset();
        // The oldest of each resource comes last, and stays.
        for (const { scope, heardAt } of [...readings.watches()].sort((a, b) => b.heardAt - a.heardAt)) {
          gauge.set({ resource: scope.resource.plural }, (Date.now() - heardAt) / 1000);
        }
      },
      ['resource'],
    );
  }

  countDecision(kind: string, verdict: Verdict, durationMs: number): void {
    this.#decisions.inc({ kind, verdict });
    this.#durations.observe({ kind }, durationMs / 1000);
  }

  #gauge(name: string, help: string, read: (gauge: Gauge) => void, labelNames: string[] = []): void {
    const gauge: Gauge = new Gauge({
      name: `pullguard_${name}`,
      help,
      labelNames,
      registers: [this.registry],
      collect: () => read(gauge),
    });
  }
}
