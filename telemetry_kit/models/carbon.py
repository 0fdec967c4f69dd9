"""Yearly mean carbon intensity of electricity, for sites that give none of their own.

Grams of CO2e per kWh generated in 2023, by ISO 3166 country code. The figures are those of Ember and the
Energy Institute as processed by Our World in Data (CC BY 4.0).
"""

YEAR = 2023
WORLD_G_PER_KWH = 481
G_PER_KWH = {
    "AT": 111, "AU": 549, "BE": 138, "BG": 335, "BR": 98, "CA": 170, "CH": 35, "CL": 291, "CN": 582,
    "CZ": 450, "DE": 381, "DK": 152, "EE": 417, "ES": 174, "FI": 79, "FR": 56, "GB": 238, "GR": 337,
    "HR": 205, "HU": 204, "IE": 291, "IN": 713, "IT": 331, "JP": 485, "KR": 431, "LU": 105, "MX": 507,
    "NL": 268, "NO": 30, "NZ": 113, "PL": 662, "PT": 166, "RO": 241, "SE": 41, "SG": 471, "SI": 231,
    "SK": 117, "TR": 465, "TW": 642, "US": 369, "ZA": 708,
}  # fmt: skip
