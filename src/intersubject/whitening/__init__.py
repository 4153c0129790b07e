"""From time series to rows that are close to independent."""
